import time,json,warnings,pandas as pd,pytest
from pathlib import Path
from probewise.learn import AcquisitionClassifier
from probewise.station import Station
from docs.examples.stdf_writer import Writer
import numpy as np
N=10000
def test_wide(service,name,tmp_path):
    rng=np.random.default_rng(0); t=time.time()
    def say(*a):
        nonlocal t; print(f'{time.time()-t:6.1f}',*a,flush=True); t=time.time()
    X=pd.DataFrame(rng.normal(size=(12,N)),columns=[f'{i} leakage' for i in range(1,N+1)]); X.iloc[0,5]=20
    m=AcquisitionClassifier(None,{"FAIL":500,"PASS":20},price_each=0.04,limits=dict.fromkeys(X,(-8,8))).fit(X,['FAIL']+['PASS']*11); say('fit')
    service.publish(name,m); say('publish')
    case=service.open(name,reference='LOT:1'); say('open')
    w=Writer().pir()
    for i in range(N): w.ptr(i+1,float(X.iloc[3,i]),'leakage',(-8,8))
    (tmp_path/'a.stdf').write_bytes(w.prr(1).closed())
    r=service.command('results','post','a.stdf','--problem',name,cwd=tmp_path); say('post',r.stdout[:400],r.stderr[:400])
    for _ in range(20):
        c=service.client.get_case(case['id']); 
        if c.status!='deciding': break
        time.sleep(3)
    say(c.status,c.label,len(c.values))
